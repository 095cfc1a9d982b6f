"""Holds reports to a schema, and the schema to the reports. Usage: schema_checks.py SCHEMA REPORT..."""

import json
import sys
from pathlib import Path

from jsonschema import Draft202012Validator

schema_path, *report_paths = sys.argv[1:]
schema = json.loads(Path(schema_path).read_text())
Draft202012Validator.check_schema(schema)
validator = Draft202012Validator(schema)
seen = set()


def declarations(rule, place="#"):
    """Each rule for an object within `rule`, with its place."""
    if rule.get("type") == "object":
        yield place, rule
    inner = {f"{group}/{key}": child for group in ("properties", "$defs") for key, child in rule.get(group, {}).items()}
    inner |= {key: rule[key] for key in ("items", "additionalProperties") if isinstance(rule.get(key), dict)}
    for key, child in inner.items():
        yield from declarations(child, f"{place}/{key}")


def objects_without_a_rule(value, rule, place):
    """Also notes in `seen` which of the declared keys occur."""
    while "$ref" in rule and "type" not in rule:
        rule = schema["$defs"][rule["$ref"].removeprefix("#/$defs/")]
    if isinstance(value, list):
        for item in value:
            yield from objects_without_a_rule(item, rule.get("items", {}), f"{place}[]")
    elif isinstance(value, dict) and rule.get("type") != "object":
        yield f"{place}: the schema says nothing about this object"
    elif isinstance(value, dict):
        for key, item in value.items():
            seen.add((id(rule), key))
            inner = rule.get("properties", {}).get(key) or rule.get("additionalProperties") or {}
            yield from objects_without_a_rule(item, inner, f"{place}/{key}")


def faults():
    for path in report_paths:
        report = json.loads(Path(path).read_text())
        for error in validator.iter_errors(report):
            yield f"{path}/{'/'.join(map(str, error.absolute_path))}: {error.message[:200]}"
        yield from objects_without_a_rule(report, schema, path)
    for place, rule in declarations(schema):
        others = rule.get("additionalProperties")
        is_keyed_by_names = others and "properties" not in rule and rule.get("description", "").startswith("By ")
        if others is not False and not is_keyed_by_names:
            yield f"{place} allows undeclared keys; a map of names has a description that starts with 'By'"
        for key in rule.get("properties", {}):
            if (id(rule), key) not in seen:
                yield f"{place} declares '{key}', which no report of the test has"


sys.exit("\n".join(dict.fromkeys(faults())) or 0)
