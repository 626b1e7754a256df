"""Add a connection's API key or AWS SigV4 signature to request headers."""

from collections.abc import Mapping

from workspace.connections.endpoint import Endpoint
from workspace.llm import translate


def build_authenticated_headers(
    endpoint: Endpoint, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
) -> dict[str, str]:
    key_headers = (
        translate.build_auth_headers(endpoint.profile, endpoint.key) if endpoint.key else {}
    )
    merged_headers = translate.merge_headers(headers, key_headers | endpoint.headers)
    if endpoint.key or not (aws := endpoint.aws):
        return merged_headers

    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    # Explicit credentials: botocore's default lookup can query the instance metadata service.
    credentials = Credentials(aws.access_key, aws.secret_key, aws.session_token or None)
    request = AWSRequest(method, url, merged_headers, body)
    SigV4Auth(credentials, "bedrock", aws.region).add_auth(request)
    return dict(request.headers)
