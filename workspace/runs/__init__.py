"""Creates, executes, stores and streams runs, with their lanes and turns."""
