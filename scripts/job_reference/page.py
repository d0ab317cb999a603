"""The manual's page of job keys."""

from collections.abc import Iterator

from keys import Key, Messages

BOUNDS = {"min": "from", "above": "above", "max": "to", "below": "below"}


class PageWriter:
    """A table for each top-level key, and one for the items of each list of maps."""

    def __init__(self, messages: Messages) -> None:
        self.messages = messages
        self.sections = [("The job", "JobSpec")]
        self.shown: dict[str, str] = {}

    def page(self) -> Iterator[str]:
        yield "<!-- Written by scripts/job_reference/write.py from proto/job.proto. -->"
        yield "# Job keys\n"
        yield (
            "[Writing a job](job.md) has the rules that they share. Of keys marked † that have "
            "one parent, give at most one. The value of a key marked ‡ may stand for its parent: "
            "`zoo: resnet18` is `zoo: {name: resnet18}`."
        )
        for title, message in self.sections:
            yield f"\n## {title}\n\n| Key | Takes | Default | Meaning |\n|---|---|---|---|"
            yield from self.rows(message, "", title.strip("`"))

    def rows(self, message: str, prefix: str, section: str) -> Iterator[str]:
        later = []
        for key in self.messages[message]:
            path = prefix + key.name
            value = self.messages[key.message][1] if key.message and key.rule.keyed else key
            inner = value.message if self.messages.get(value.message or "") else None
            marks = " †" * bool(key.oneof) + " ‡" * key.rule.bare
            cells = [f"`{path}`{marks}", self.takes(key, value), default_of(key), key.meaning]
            yield f"| {' | '.join(cells)} |"
            if not inner or inner in self.shown:
                continue
            self.shown[inner] = path
            if message == "JobSpec":
                later.append((f"`{path}`", inner))
            elif key.repeated and not key.rule.keyed:
                later.append((f"`{section}.{path}`", inner))
            else:
                yield from self.rows(inner, path + (".*." if key.rule.keyed else "."), section)
        at = 1 + [title.strip("`") for title, _ in self.sections].index(section)
        self.sections[at:at] = later

    def takes(self, key: Key, value: Key) -> str:
        if value.message in self.shown:
            item = f"as `{self.shown[value.message]}`"
        elif value.message:
            item = "keys" if self.messages[value.message] else "no settings"
        elif value.choices:
            item = ", ".join(f"`{choice}`" for choice in value.choices)
        else:
            kind = "path" if value.rule.path else "map" if value.rule.tree else value.type
            limits = [f"{BOUNDS[name]} {at:,.15g}" for name, at in value.bounds().items()]
            item = " ".join([str(kind), *limits]) + f", or `{key.rule.zero}`" * bool(key.rule.zero)
        holder = "map to: " if key.rule.keyed else "list of: " if key.repeated else ""
        holder = f"up to {key.rule.most:,} of: " if key.rule.most else holder
        return (holder + item)[0].upper() + (holder + item)[1:]


def default_of(key: Key) -> str:
    if key.rule.required:
        return "Required"
    if key.default is None:
        return ""
    return f"`{key.default:g}`" if key.type == "number" else f"`{str(key.default).lower()}`"
