"""The one source of the alert rules and the dashboards. `python -m deploy.generate` writes them."""
