"""The listener for browsers' statistics, and the script that posts them."""
