"""Turn the sources given to `load_inline` into loadable files, cached by content. Needs no device."""
