from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from aiohttp.test_utils import make_mocked_request

from agent.web.routes.accounts import MAX_FAILURES
from agent.web.security import is_confidential
from agent.web.server import MAX_BODY_BYTES
from tests.support.console import PASSWORD, ConsoleAgent, wait_for

ROLES = ["viewer", "receptionist", "admin"]
ROUTES_BY_ROLE = {
    "viewer": """GET status, GET decisions, GET people, GET people/x, GET namesakes, GET groups,
        GET conflicts, GET schedules, GET audit, GET audit/outcomes, GET audit/scanners, GET audit/export,
        GET scanners, POST session/password""",
    "receptionist": """GET preview, GET decisions/x/explanation, POST operations, PUT enrolments/x,
        GET enrolments/x, DELETE enrolments/x, POST imports, GET imports/x, POST imports/x/commit,
        DELETE imports/x, POST simulation/presentations, POST simulation/automatic, POST simulation/door""",
    "admin": """GET people/x/export, GET accounts, POST accounts, POST accounts/role, POST accounts/password,
        POST accounts/remove""",
}
ROUTES = [(*route.split(), role) for role, routes in ROUTES_BY_ROLE.items() for route in routes.split(",")]


def test_no_route_answers_without_a_session(agent):
    for method, path, _ in [*ROUTES, ("POST", "session/token", None), ("DELETE", "session", None)]:
        assert agent.send_request(method, path, token=None).status == 401, path


def test_token_is_accepted_only_in_the_header(agent):
    cookie = {"Cookie": f"token={agent.token}"}
    assert agent.send_request("GET", f"status?token={agent.token}", token=None, headers=cookie).status == 401
    assert agent.send_request("GET", "status", token=f"{agent.token}é").status == 401


@pytest.mark.parametrize("role", ROLES)
def test_role_reaches_exactly_its_routes(agent, role):
    for method, path, min_role in ROUTES:
        status = agent.send_request(method, path, token=agent.get_session(role)).status
        assert status < 500, path
        assert (status == 403) == (ROLES.index(role) < ROLES.index(min_role)), path


@pytest.mark.parametrize(
    ("operation", "status"),
    [
        ({"verb": "retention", "days": 1}, 403),
        ({"verb": "schedule", "group": "staff", "hours": None}, 403),
        ({"verb": "export", "person": "member-1"}, 400),
        ({"verb": "verify", "person": "member-1"}, 400),
    ],
)
def test_operations_do_not_bypass_the_roles(agent, operation, status):
    token = agent.get_session("receptionist")
    assert agent.send_request("POST", "operations", operation, token).status == status


def test_session_cannot_renew_itself(agent):
    token = agent.call_api("POST", "session/token")["token"]
    assert agent.send_request("POST", "session/token", token=token).status == 403


def test_sign_out_ends_the_session(agent):
    token = agent.call_api("POST", "session/token")["token"]
    agent.call_api("DELETE", "session", token=token)
    assert agent.send_request("GET", "status", token=token).status == 401


def test_admin_cannot_remove_their_own_account(agent):
    response = agent.send_request("POST", "accounts/remove", {"name": "ADMIN-1"}, agent.get_session("admin"))
    assert "another admin" in response.body["message"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_cross_origin_request_is_refused(agent, headers):
    response = agent.send_request("POST", "operations", {"verb": "retention"}, headers=headers)
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (403, None)


def test_concurrent_wrong_passwords_are_rate_limited_and_audited(agent):
    agent.add_account("desk-limited", "viewer")

    def sign_in(password):
        return agent.send_request("POST", "session", {"name": "desk-limited", "password": password}, None)

    with ThreadPoolExecutor(MAX_FAILURES + 3) as executor:
        statuses = sorted(response.status for response in executor.map(sign_in, "x" * (MAX_FAILURES + 3)))
    assert statuses == [403] * MAX_FAILURES + [429] * 3
    assert int(sign_in(PASSWORD).headers["Retry-After"]) > 0
    entries = wait_for(lambda: agent.call_api("GET", "audit?event=sign_in_failed")["entries"])
    assert entries[0]["by"] == "account:desk-limited"


@pytest.mark.parametrize(
    ("peer", "has_tls", "headers", "expected"),
    [
        ("127.0.0.1", False, {"Host": "127.0.0.1:8484"}, True),
        ("::1", False, {"Origin": "http://[::1]:8484"}, True),
        ("127.0.0.1", False, {"Origin": "http://localhost:9000"}, True),
        ("127.0.0.1", False, {"Origin": "https://scanner.test"}, True),
        ("127.0.0.1", False, {"Host": "scanner.test", "X-Forwarded-Proto": "https"}, True),
        ("192.0.2.1", True, {"Host": "scanner.test"}, True),
        ("192.0.2.1", False, {"Host": "scanner.test"}, False),
        ("192.0.2.1", False, {"Host": "localhost", "Origin": "https://localhost"}, False),
        ("127.0.0.1", False, {"Host": "127.0.0.1:8484", "Origin": "http://scanner.test"}, False),
        ("127.0.0.1", False, {"Host": "127.0.0.1:8484", "X-Forwarded-Host": "scanner.test"}, False),
        ("127.0.0.1", False, {"Origin": "http://["}, False),
    ],
)
def test_is_confidential(peer, has_tls, headers, expected):
    request = make_mocked_request("POST", "/", headers).clone(
        remote=peer, scheme="https" if has_tls else "http"
    )
    assert is_confidential(request) == expected


@pytest.mark.parametrize("path", ["session", "session/password", "accounts", "accounts/password"])
def test_password_through_a_plain_proxy_is_refused(agent, path):
    response = agent.send_request("POST", path, {}, headers={"Host": "scanner.test"})
    assert (response.status, "HTTPS" in response.body["message"]) == (403, True)


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("POST", "operations", b"{", 400),
        ("POST", "operations", b"[" * 10_000, 400),
        ("POST", "operations", b" " * (MAX_BODY_BYTES + 1), 413),
        ("POST", "session", b'{"name": "\\ud800", "password": "x"}', 400),
        ("GET", "people?offset=-1", None, 400),
        ("GET", "people?limit=100000", None, 400),
        ("GET", "people/%FF%00", None, 409),
        ("GET", "audit?since=never", None, 409),
        ("GET", "audit/outcomes?bucket_s=0", None, 400),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_gets_a_message(agent, method, path, body, status):
    response = agent.send_request(method, path, body)
    assert (response.status, bool(response.body["message"])) == (status, True)


def test_only_static_files_are_served(agent):
    assert (
        "default-src 'self'" in agent.send_request("GET", "/", token=None).headers["Content-Security-Policy"]
    )
    for path in ("/../server.py", "/views/../../server.py", "/views/"):
        assert agent.send_request("GET", path, token=None).status == 404


@pytest.mark.parametrize("path", ["/health", "/metrics"])
def test_monitoring_needs_no_session(agent, path):
    assert agent.send_request("GET", path, token=None).status == 200


def test_anonymous_flood_is_limited_and_spares_sessions(config):
    with ConsoleAgent(config) as agent, ThreadPoolExecutor(4) as executor:
        send_anonymously = partial(agent.send_request, "GET", token=None)
        wait_for(lambda: 429 in {item.status for item in executor.map(send_anonymously, ["status"] * 100)})
        assert agent.send_request("GET", "status").status == 200
