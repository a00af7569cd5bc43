"""What calls are grouped by: which tags are kept, where an address is, and how many values."""

import ipaddress
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from qoemon.errors import UserError
from qoemon.history.batch import Facts
from qoemon.history.facts import TAG
from qoemon.text import printable

OTHER, UNKNOWN = "other", "unknown"
Network = ipaddress.IPv4Network | ipaddress.IPv6Network
_CAPPED = ("os", "transport")
_LONGEST_VALUE, _LONGEST_FACT, _LONGEST_NUMBERS = 64, 200, 600
_NEW_VALUES_A_PERSON = 3
_PERIOD_SECONDS = 86_400
_NETWORK_FIELDS = ("autonomous_system_organization", "as_name", "isp", "organization")


def browser_family(browser: str) -> str:
    return re.sub(r" [\d.]+$", "", browser)


class Locator:
    """The network and the country of an address."""

    def __init__(self, ranges: Mapping[Network, str], files: Sequence[Path]) -> None:
        self._by_length: dict[tuple[int, int], dict[int, str]] = {}
        for network in sorted(ranges, key=lambda each: -each.prefixlen):
            own = self._by_length.setdefault((network.version, int(network.netmask)), {})
            own[int(network.network_address)] = ranges[network]
        self._readers = list(map(_open_mmdb, files))

    def __bool__(self) -> bool:
        return bool(self._by_length or self._readers)

    def locate(self, text: str) -> Facts:
        """The address may have a port. The narrowest named range wins over any file."""
        host = text.rpartition(":")[0] if "]:" in text or text.count(":") == 1 else text
        try:
            address = ipaddress.ip_address(host.strip("[]"))
        except ValueError:
            return {}
        address = getattr(address, "ipv4_mapped", None) or address
        found: Facts = {}
        for (version, mask), names in self._by_length.items():
            if version == address.version and int(address) & mask in names:
                found.setdefault("network", names[int(address) & mask])
        for reader in self._readers:
            try:
                found = _place_in(reader.get(address)) | found
            except (ValueError, RuntimeError):  # IPv6 in a file of IPv4, or a damaged file.
                continue
        return found


def _open_mmdb(file: Path) -> Any:
    import maxminddb

    try:
        # Not mapped, since a file that is updated in place would then crash the daemon.
        return maxminddb.open_database(file, maxminddb.Mode.MEMORY)
    except OSError as error:
        raise UserError(f"mmdb_files: cannot read {file}: {error.strerror}") from error
    except (maxminddb.InvalidDatabaseError, ValueError, TypeError) as error:
        raise UserError(
            f"mmdb_files: {file} is not an mmdb file; unpack it if it is packed"
        ) from error


def _place_in(record: Any) -> Facts:
    """MaxMind, DB-IP and IPinfo each name their fields in their own way."""
    if not isinstance(record, dict):
        return {}
    fields = record | (traits if isinstance(traits := record.get("traits"), dict) else {})
    country = (
        fields.get("country_code") or fields.get("country") or fields.get("registered_country")
    )
    found = {
        "country": country.get("iso_code") if isinstance(country, dict) else country,
        "network": next(filter(None, map(fields.get, _NETWORK_FIELDS)), None),
    }
    return {key: value for key, value in found.items() if isinstance(value, str)}


class Dimensions:
    def __init__(
        self,
        gateway: str = UNKNOWN,
        tags: Collection[str] = (),
        most_values: int = 1000,
        locator: Locator | None = None,
        by_server: bool = True,
    ) -> None:
        """With `by_server`, a gateway that gives its own name goes by it."""
        self.tags, self.locator, self.refused = tags, locator, 0
        self._gateway, self._by_server, self._most_values = gateway, by_server, most_values
        self._values: dict[str, dict[str, float]] = {}
        self._introduced = Counter[tuple[str, object]]()
        self._period = 0.0

    def gateway(self, server: str | None, time: float) -> str:
        return self.value("gateway", server, time) if server and self._by_server else self._gateway

    def of_call(self, tenant: str | None, time: float) -> dict[str, str]:
        """The tags of those in a call who give none."""
        tags = dict.fromkeys(self.tags, UNKNOWN)
        if tenant and "tenant" in tags:
            tags["tenant"] = self.value("tenant", tenant, time)
        return tags

    def place(self, address: str, time: float) -> Facts:
        found = self.locator.locate(address) if self.locator else {}
        return {key: self.value(key, str(value), time) for key, value in found.items()}

    def facts(self, given: Mapping[str, str | float], time: float, who: object) -> Facts:
        found = self.place(str(given["address"]), time) if "address" in given else {}
        for key, value in given.items():
            name = key.removeprefix(TAG)
            if key == "browser":
                family = browser_family(str(value))
                found[key] = value if self.value(key, family, time, who) == family else OTHER
            elif name in (_CAPPED if name == key else self.tags):
                found[key] = self.value(name, str(value), time, who)
            elif name == key:
                longest = _LONGEST_NUMBERS if key == "numbers" else _LONGEST_FACT
                found[key] = value[:longest] if isinstance(value, str) else value
        return found

    def value(self, key: str, text: str, time: float, who: object = None) -> str:
        """A value that has not been seen for a day or two gives up its place."""
        if abs(time - self._period) > _PERIOD_SECONDS:
            for name, seen in self._values.items():
                self._values[name] = {v: at for v, at in seen.items() if at == self._period}
            self._period, self._introduced = time, Counter()
        text = printable(text.strip()[:_LONGEST_VALUE]) or UNKNOWN
        seen = self._values.setdefault(key, {})
        if text not in seen:
            # No one browser may use up the places by changing its tags.
            greedy = who is not None and self._introduced[key, who] >= _NEW_VALUES_A_PERSON
            if greedy or len(seen) >= self._most_values:
                self.refused += 1
                return OTHER
            self._introduced[key, who] += 1
        seen[text] = self._period
        return text
