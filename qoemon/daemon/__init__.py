"""The long-running process: sources, the engine and the scrape port on one event loop."""
