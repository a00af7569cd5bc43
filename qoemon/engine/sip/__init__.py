"""Ties SIP dialogs to their media: names, outcomes, and audio that was promised and is missing."""
