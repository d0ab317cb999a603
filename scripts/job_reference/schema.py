"""The JSON Schema of a job."""

import re
from typing import Any

from keys import Key, Messages

Schema = dict[str, Any]
BOUNDS = {
    "min": "minimum",
    "above": "exclusiveMinimum",
    "max": "maximum",
    "below": "exclusiveMaximum",
}


class SchemaWriter:
    """Allows what orchestrator/job/reader.cc reads, in YAML 1.2's plain spellings."""

    def __init__(self, messages: Messages) -> None:
        self.messages = messages
        self.definitions: Schema = {}

    def job(self) -> Schema:
        job = self.message("JobSpec", [])
        head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "An octavo job"}
        return head | job | {"definitions": self.definitions}

    def item(self, key: Key, inside: list[Key]) -> Schema:
        if key.message:
            name = ".".join([key.message, *(sibling.name for sibling in inside)])
            if name not in self.definitions:
                self.definitions[name] = self.message(key.message, inside)
            return {"$ref": f"#/definitions/{name}"}
        if key.choices:
            return {"enum": key.choices}
        if key.rule.tree:
            return {"type": "object"}
        if key.type == "string":
            return {"type": ["string", "number", "boolean"]}
        number = {"type": key.type} | {BOUNDS[name]: at for name, at in key.bounds().items()}
        return {"anyOf": [number, {"const": key.rule.zero}]} if key.rule.zero else number

    def forms(self, key: Key, inside: list[Key]) -> list[Schema]:
        if key.message and key.rule.keyed:
            value = self.item(self.messages[key.message][1], [])
            return [{"type": "object", "additionalProperties": value}]
        item = self.item(key, inside)
        most = {"maxItems": key.rule.most} if key.rule.most else {}
        least = {"minItems": 1} if key.rule.required else {}
        return [{"type": "array", "items": item} | most | least, item] if key.repeated else [item]

    def entry(self, key: Key, inside: list[Key]) -> Schema:
        empty = [] if key.rule.required else [{"type": "null"}]
        default = {} if key.default is None else {"default": key.default}
        description = re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", key.meaning)
        return {"description": description} | default | {"anyOf": self.forms(key, inside) + empty}

    def message(self, name: str, outer: list[Key]) -> Schema:
        keys = self.messages[name]
        inside = [key for key in keys if key.rule.inside]
        whole: Schema = {
            "type": "object",
            "properties": {key.name: self.entry(key, inside) for key in keys + outer},
            "additionalProperties": False,
        }
        if required := [key.name for key in keys if key.rule.required]:
            whole["required"] = required
        for key in keys:
            if rivals := rivals_of(key, keys):
                refusal = {"propertyNames": {"not": {"enum": rivals}}}
                whole.setdefault("dependencies", {})[key.name] = refusal
        short = [form for key in keys if key.rule.bare for form in self.forms(key, [])]
        if names := [key.name for key in keys if key.oneof == "kind" and self.stands_alone(key)]:
            short.append({"enum": names})
        return {"anyOf": [whole, *short]} if short else whole

    def stands_alone(self, key: Key) -> bool:
        return key.message is not None and not any(
            inner.rule.required for inner in self.messages[key.message]
        )


def rivals_of(key: Key, keys: list[Key]) -> list[str]:
    return [other.name for other in keys if key.oneof and other.oneof == key.oneof and other != key]
