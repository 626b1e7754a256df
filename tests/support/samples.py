"""Small inputs that many tests share."""

WEATHER = {
    "name": "get_weather",
    "description": "The weather in a city.",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string"}, "day": {"type": "string", "format": "date"}},
        "required": ["city"],
    },
}
OSLO = ("get_weather", {"city": "Oslo"})


def build_spec(*models, **fields):
    return {"models": list(models or ["lab/m"]), "prompt": "Oslo?", "tools": [WEATHER], **fields}
