"""The browser and the system that a User-Agent names, in fixed words."""

import re
from functools import lru_cache

# The first that matches counts, since each browser also claims to be those after it.
_BROWSERS = {
    **{"CriOS": "Chrome for iOS", "FxiOS": "Firefox for iOS", "EdgiOS": "Edge for iOS"},
    **{"Firefox": "Firefox", "EdgA?": "Edge", "Chrome": "Chromium", "Version": "Safari"},
}
_SYSTEMS = {
    **{"iPhone|iPad|iPod|CriOS|FxiOS|EdgiOS": "iOS", "Android": "Android", "CrOS": "ChromeOS"},
    **{"Windows": "Windows", "Macintosh": "macOS", "Linux": "Linux"},
}


@lru_cache(maxsize=1024)
def facts_of(user_agent: str) -> dict[str, str]:
    """`browser` and `os`, as far as they are known."""
    facts = {}
    for word, name in _BROWSERS.items():
        if found := re.search(rf"{word}/(\d{{1,4}})", user_agent, re.ASCII):
            facts["browser"] = f"{name} {found[1]}"
            break
    for words, name in _SYSTEMS.items():
        if re.search(words, user_agent):
            return facts | {"os": name}
    return facts
