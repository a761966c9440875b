"""Models' folders of solutions: finding them, checking each once, keeping the results, and the rates that they give."""
