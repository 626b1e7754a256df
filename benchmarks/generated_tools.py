"""Synthetic tools of about 1.7 KB each."""

from benchmarks.workloads import JsonObject


def build_tools(tool_count: int) -> list[JsonObject]:
    def build_tool(number: int) -> JsonObject:
        row = {"type": "object", "properties": {"id": {"type": "integer", "minimum": number}}}
        fields: JsonObject = {
            f"field_{index}": {"type": "string", "description": "Some words. " * 8}
            for index in range(8)
        }
        fields["rows"] = {"type": "array", "items": {"$ref": "#/$defs/row"}}
        schema = {"type": "object", "properties": fields, "$defs": {"row": row}}
        return {
            "name": f"tool_{number}",
            "description": "Does a thing. " * 20,
            "parameters": schema,
        }

    return [build_tool(number) for number in range(tool_count)]
