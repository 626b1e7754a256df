import pytest

from tests.support.dialects import recordings, translation
from workspace.comparison.error_causes import classify_error
from workspace.llm.dialects.failures import parse_json_error


@pytest.mark.parametrize(
    ("status", "message", "expected_cause"),
    [
        (400, "This model's maximum context length is 8192 tokens.", "case"),
        (400, "Invalid schema for function 'get_credit_balance': 'x' is not valid.", "case"),
        (400, "Invalid schema for function 'get_rate_limit': no `items`.", "case"),
        (400, 'Invalid enum value "insufficient_funds" in tools.0.', "case"),
        (400, "Fetching the image timed out.", "transient"),
        (403, "Multimodal is not enabled for this key.", "case"),
        (500, "Sending tools requires --jinja flag.", "account"),
        (413, "Request body too large.", "case"),
        (422, "tools.0.function.parameters: field required", "case"),
        (500, "the request exceeds the available context size", "case"),
        (403, "This model requires moderation. Your input was flagged.", "case"),
        (404, "No endpoints found that support image input", "case"),
        (400, "Failed to call a function.", "model"),
        (400, "Your credit balance is too low to access the API.", "account"),
        (400, "Invalid model: mistral-huge", "account"),
        (400, "The model `old-1` has been decommissioned.", "account"),
        (400, "API key not valid.", "account"),
        (401, "No such key.", "account"),
        (402, "Add funds.", "account"),
        (404, "No such model.", "account"),
        (429, "You exceeded your current quota. See https://platform.openai.com/docs", "account"),
        (429, "You exceeded your current quota. Please retry in 12s.", "transient"),
        (413, "Request too large on tokens per minute (TPM): Limit 6000", "transient"),
        (408, "Timed out.", "transient"),
        (503, "Down.", "transient"),
    ],
)
def test_classify_error_reads_status_and_message(status, message, expected_cause):
    failure = parse_json_error({"error": {"message": message}}, status)
    assert classify_error({"kind": failure.kind, "message": failure.message}) == expected_cause


# The recordings whose cause does not follow from their HTTP status.
CAUSE_BY_RECORDING = {
    "bedrock-0013": "account",
    "cohere-0007": "model",
    "cohere-0010": "case",
    "cohere-0011": "case",
    "gemini-0002": "account",
    "gemini-0036": "model",
    "ollama-0009": "case",
    "openai-chat-0013": "case",
    "openai-chat-0022": "transient",
    "openai-chat-0041": "model",
    "openai-chat-0042": "model",
    "openai-chat-0043": "model",
    "openai-chat-0052": "account",
    "openai-chat-0053": "case",
    "openai-chat-0088": "case",
    "openai-chat-0091": "case",
    "openai-chat-0114": "case",
    "openai-responses-0034": "account",
    "openai-responses-0041": "account",
}
CAUSE_BY_STATUS = {400: "case", 401: "account", 403: "account", 404: "account", 429: "transient"}


def test_recorded_errors_are_classified():
    causes, expected_causes = {}, {}
    for dialect in translation.DIALECTS:
        for case in filter(lambda case: case["expect"]["error"], recordings.load_cases(dialect)):
            status, prepared = (
                case["response"]["status"],
                translation.prepare_dialect_request(dialect),
            )
            reply, _ = translation.decode_with_events(
                prepared, [recordings.get_response_body(case)], status
            )
            error = {"kind": reply.error.kind, "message": reply.error.message}
            causes[case["id"]] = classify_error(error)
            expected_causes[case["id"]] = CAUSE_BY_STATUS.get(status)
    assert causes == expected_causes | CAUSE_BY_RECORDING
