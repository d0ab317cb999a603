"""The job's keys, as proto/job.proto describes them.

A text key's comment may end with its choices: "One of `a` and `b`."
"""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

ROOT = Path(__file__).parents[2]
BOUNDS = ("min", "above", "max", "below")
TYPES = {
    "TYPE_BOOL": "boolean",
    "TYPE_DOUBLE": "number",
    "TYPE_INT32": "integer",
    "TYPE_INT64": "integer",
    "TYPE_STRING": "string",
}


@dataclass
class Key:
    name: str
    meaning: str
    rule: Any  # The Rule of job.proto.
    repeated: bool
    oneof: str | None
    type: str | None  # In JSON Schema's words, for a single value.
    choices: list[str]
    default: Any
    message: str | None

    def bounds(self) -> dict[str, float]:
        found = {name: getattr(self.rule, name) for name in BOUNDS if self.rule.HasField(name)}
        return {
            name: int(at) if at.is_integer() and abs(at) < 1e15 else at
            for name, at in found.items()
        }


Messages = dict[str, list[Key]]


def read_messages() -> Messages:
    """The keys of each message, by its name within the package."""
    flags = ["--include_imports", "--include_source_info", "-o/dev/stdout"]
    output = subprocess.check_output(["protoc", f"-I{ROOT}/proto", *flags, "job.proto"])
    files = descriptor_pb2.FileDescriptorSet.FromString(output).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.Add(file)
    rule = pool.FindExtensionByName("octavo.pb.rule")
    options = message_factory.GetMessageClass(rule.containing_type)
    comments = {tuple(at.path): at.leading_comments for at in files[-1].source_code_info.location}
    messages: Messages = {}

    def read_key(written: Any, field: Any, comment: str) -> Key:
        its_rule = options.FromString(written.options.SerializeToString()).Extensions[rule]
        meaning, _, listed = " ".join(comment.split()).partition(" One of ")
        choices = [value.name.lower() for value in getattr(field.enum_type, "values", [])]
        default = field.default_value
        if choices and default != []:
            default = field.enum_type.values_by_number[default].name.lower()
        has_default = not (its_rule.no_default or its_rule.required or default in ("", [])) and (
            field.has_default_value or not field.containing_oneof
        )
        repeated = written.label == written.LABEL_REPEATED
        return Key(
            name=field.name,
            meaning=meaning,
            rule=its_rule,
            repeated=repeated,
            oneof=field.containing_oneof and field.containing_oneof.name,
            type=TYPES.get(written.Type.Name(written.type)),
            choices=choices or re.findall("`(.*?)`", listed),
            default=default if has_default and not repeated else None,
            message=field.message_type and field.message_type.full_name.removeprefix("octavo.pb."),
        )

    def read(message: Any, name: str, path: tuple[int, ...]) -> None:
        fields = pool.FindMessageTypeByName(f"octavo.pb.{name}").fields_by_name
        messages[name] = [
            read_key(written, fields[written.name], comments[*path, message.FIELD_FIELD_NUMBER, i])
            for i, written in enumerate(message.field)
        ]
        for i, inner in enumerate(message.nested_type):
            read(inner, f"{name}.{inner.name}", (*path, message.NESTED_TYPE_FIELD_NUMBER, i))

    for i, message in enumerate(files[-1].message_type):
        read(message, message.name, (files[-1].MESSAGE_TYPE_FIELD_NUMBER, i))
    return messages
