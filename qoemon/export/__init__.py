"""The ways out: Prometheus, JSON, the page and the report."""
