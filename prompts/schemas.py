"""JSON schemas for a reply: the grammar that enforces one, and the check for an engine that may not have."""

import json
from functools import lru_cache

from messages.errors import BadInput, first_line

ANY_OBJECT = '{"type": "object"}'
_MOST_CHARACTERS = 200_000


@lru_cache(32)
def grammar(schema: str) -> str:
    """For llguidance. White space is fixed, because a small model that may write it freely never stops."""
    from llguidance import LLMatcher

    if len(schema) > _MOST_CHARACTERS:
        raise BadInput(f"The JSON schema is over {_MOST_CHARACTERS:,} characters long.")
    try:
        if not isinstance(json.loads(schema), dict):
            raise BadInput(f"The JSON schema must be an object, such as {ANY_OBJECT}.")
        found = LLMatcher.grammar_from_json_schema(
            schema, defaults={"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
        )
    except (ValueError, RecursionError) as error:
        raise BadInput(f"The JSON schema is not valid JSON: {first_line(error)}.") from error
    failed, problems = LLMatcher.validate_grammar_with_warnings(found)
    if failed:
        raise BadInput(f"The JSON schema cannot be enforced: {problems[0].splitlines()[0][:200].rstrip('.')}.")
    return found


def check_schema(schema: str) -> None:
    if schema:
        grammar(schema)


def violation(schema: str, text: str) -> str:
    """How the text fails the schema, or nothing if it does not."""
    import jsonschema
    import referencing

    try:
        # With an empty registry, a `$ref` is never fetched.
        jsonschema.validate(json.loads(text), json.loads(schema), registry=referencing.Registry())
    except ValueError:
        return "it is not JSON"
    except (jsonschema.ValidationError, jsonschema.SchemaError) as error:
        return error.message[:200]
    return ""


def field_names(schema: str) -> list[str]:
    """Of the object that the schema describes, if it is one."""
    properties = json.loads(schema).get("properties") if schema else None
    return list(properties) if isinstance(properties, dict) else []
