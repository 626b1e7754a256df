"""Format a stored request as a curl command."""

import shlex

from workspace.common import json_text
from workspace.run_types import SerializedRequest


def build_curl_command(request: SerializedRequest) -> str:
    """Return a curl command for `request`, in which the shell expands only credentials."""
    lines = [f"curl -N {shlex.quote(request['url'])}"]
    variable = request.get("key_variable")
    for name, value in request["headers"].items():
        header = f"{name}: {value}"
        if variable and header.endswith(variable):
            lines.append(f'-H {shlex.quote(header.removesuffix(variable))}"{variable}"')
        else:
            lines.append(f"-H {shlex.quote(header)}")
    if region := request.get("aws_region"):
        lines.append(f"--aws-sigv4 {shlex.quote(f'aws:amz:{region}:bedrock')}")
        lines.append('--user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY"')
        lines.append('${AWS_SESSION_TOKEN:+-H "x-amz-security-token: $AWS_SESSION_TOKEN"}')
    # Use stdin, because an argument is limited to 128 KB. The JSON is a single line.
    lines.append(f"--data-binary @- <<'JSON'\n{json_text.dumps(request['body'])}\nJSON")
    return " \\\n  ".join(lines)
