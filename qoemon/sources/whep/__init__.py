"""WHEP: qoemon as one more viewer of an encrypted stream. Importing `source` loads aiortc."""
