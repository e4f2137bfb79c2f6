"""What every layer needs from the process: settings, private files, lazy imports, threads, fork and exit."""
