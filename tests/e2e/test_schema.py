"""conf/schema.json and docs/configuration.md against the loader.

The tests put an invalid token at each path, and read the valid choices from the loader's error.
"""

import json
import re
import subprocess

import jsonschema
import pytest
import yaml
from support import BINARY, ROOT

SCHEMA = json.loads((ROOT / "conf/schema.json").read_text())
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)
INVALID_TOKEN = "zzzzzzzzzzzzzzzzzzzzzzzz"
SHIPPED_CONFIGS = sorted([*ROOT.glob("conf/*.yaml"), *ROOT.glob("deploy/**/config.yaml")])


def list_alternatives(schema):
    """Returns the alternatives that `schema` allows."""
    if "$ref" in schema:
        return list_alternatives(SCHEMA["definitions"][schema["$ref"].rpartition("/")[2]])
    if "type" in schema or "enum" in schema:
        return [schema]
    return [
        alternative
        for part in schema.get("anyOf") or schema["allOf"]
        for alternative in list_alternatives(part)
    ]


def walk_schema(schema=SCHEMA, path=()):
    """Yields the path and schema of every setting, recursively."""
    yield path, schema
    for alternative in list_alternatives(schema):
        children = dict(alternative.get("properties", {}))
        if alternative.get("additionalProperties"):
            children["main"] = alternative["additionalProperties"]
        if "items" in alternative:
            children[0] = alternative["items"]
        for component, child in children.items():
            yield from walk_schema(child, (*path, component))


def nest_value(path, value):
    for component in reversed(path):
        value = [value] if component == 0 else {component: value}
    return value


def get_loader_errors(path, value):
    """Returns the loader's errors for a file that has only `value`, at `path`."""
    text = json.dumps(nest_value(path, value))
    command = [BINARY, "check", "/dev/stdin"]
    return subprocess.run(command, input=text, capture_output=True, text=True, timeout=60).stderr


def parse_choices(text):
    match = re.search(r"the choices are (.*)", text)
    return set(match[1].split(", ")) if match else set()


def test_schema_is_draft_07_and_describes_every_setting():
    VALIDATOR.check_schema(SCHEMA)
    settings = [
        (path, schema) for path, schema in walk_schema() if path[-1:] not in [(0,), ("main",)]
    ]
    assert len(settings) > 60
    assert [path for path, schema in settings if "description" not in schema] == []


def test_loader_and_schema_have_same_keys():
    for path, schema in walk_schema():
        maps = [
            alternative for alternative in list_alternatives(schema) if "properties" in alternative
        ]
        assert all(alternative["additionalProperties"] is False for alternative in maps), path
        keys = {key for alternative in maps for key in alternative["properties"]}
        assert parse_choices(get_loader_errors(path, {INVALID_TOKEN: 1})) == keys, path


def test_loader_and_schema_have_same_enums_and_integer_ranges():
    for path, schema in walk_schema():
        if path[-1:] in [("pool",), ("gutter",)]:
            continue  # Its choices are the file's own pools.
        errors = get_loader_errors(path, INVALID_TOKEN)
        enums = [
            alternative["enum"]
            for alternative in list_alternatives(schema)
            if False not in alternative.get("enum", [False])
        ]
        assert parse_choices(errors) == set(sum(enums, [])), path
        ranges = [
            (alternative["minimum"], alternative["maximum"])
            for alternative in list_alternatives(schema)
            if "minimum" in alternative
        ]
        reported_ranges = re.findall(r"whole number from (\d+) to (\d+)", errors)
        assert [
            (int(minimum), int(maximum)) for minimum, maximum in reported_ranges
        ] == ranges, path


def test_every_setting_is_documented():
    documentation = (ROOT / "docs/configuration.md").read_text()
    names = {path[-1] for path, _ in walk_schema() if path} - {0, "main"}
    assert {name for name in names if f"`{name}`" not in documentation} == set()


@pytest.mark.parametrize("path", SHIPPED_CONFIGS, ids=lambda path: str(path.relative_to(ROOT)))
def test_shipped_configs_pass_loader_and_schema(path):
    VALIDATOR.validate(yaml.safe_load(path.read_text()))
    assert get_loader_errors((), yaml.safe_load(path.read_text())) == ""
    schema_comment = re.match(r"# yaml-language-server: \$schema=(\S+)", path.read_text())
    assert not schema_comment or (path.parent / schema_comment[1]).samefile(
        ROOT / "conf/schema.json"
    )


def test_documented_examples_pass_schema():
    text = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    blocks = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)
    examples = [yaml.safe_load(b) for b in blocks if re.search("^(pools|routes):", b, re.MULTILINE)]
    assert len(examples) > 5
    for example in examples:
        VALIDATOR.validate({"pools": {"main": {"nodes": "a:1"}}, **example})


@pytest.mark.parametrize(
    "text",
    [
        "wrkers: 2",
        "workers: 0",
        "memory_limit: 64",
        "drain_delay: 5 minutes",
        "listen: localhost",
        "pools: {}",
        "pools: {main: {timeout: 1s}}",
        "pools: {main: {nodes: [{name: a}]}}",
        "pools: {main: {nodes: 'a:1', discover: {srv: a}}}",
        "pools: {main: {discover: {interval: 1s}}}",
        "routes: [{copies: 1}]",
        "routes: [{prefix: a, encrypt: on}]",
        "routes: [{prefix: a, stampede: {max_wait: 200}}]",
    ],
)
def test_loader_and_schema_reject_invalid_settings(text):
    settings = {"pools": {"main": {"nodes": "a:1"}}, **yaml.safe_load(text)}
    assert not VALIDATOR.is_valid(settings)
    assert get_loader_errors((), settings) != ""
