"""From files to tasks and solutions. Nothing here runs them, or imports torch."""
