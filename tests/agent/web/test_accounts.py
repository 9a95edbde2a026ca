import shutil
import stat

import pytest

from agent.errors import StorageError
from agent.gallery.gallery import Gallery
from agent.web.accounts import FILE_NAME, SESSION_LIFETIME_S, TOKEN_ACCOUNT, Account, AccountStore, Role
from crossvein.errors import InputError
from tests.support.console import PASSWORD, invoke_cli, wait_for
from tests.support.environment import ROOT

NAME, OTHER_PASSWORD = "Désk 1", "another long password"


def ignore_event(*_, **__):
    pass


class FakeClock:
    time = 1_800_000_000

    def __call__(self):
        return self.time


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def store(tmp_path, clock):
    """Holds the stored sample of format 1: `NAME` is a receptionist, and admin-1 an admin."""
    shutil.copy(ROOT / "tests" / "stored" / "accounts-1.db", tmp_path / FILE_NAME)
    return AccountStore(tmp_path, ignore_event, clock)


def test_stored_format_1_opens_whole(store):
    assert store.list_accounts() == [Account("admin-1", Role.ADMIN), Account(NAME, Role.RECEPTIONIST)]
    assert store.find_session_account(store.sign_in(NAME, PASSWORD)) == Account(NAME, Role.RECEPTIONIST)


def test_name_ignores_case_spacing_and_unicode_form(store):
    assert store.sign_in("  DE\u0301SK   1 ", PASSWORD)


@pytest.mark.parametrize(("name", "password"), [(NAME, OTHER_PASSWORD), (NAME, ""), ("unknown", PASSWORD)])
def test_wrong_credentials_give_no_session(store, name, password):
    assert store.sign_in(name, password) is None


def test_file_is_private_and_holds_no_password_or_token(tmp_path):
    store = AccountStore(tmp_path, ignore_event)
    store.add_account(NAME, Role.VIEWER, PASSWORD, "test")
    token, path = store.sign_in(NAME, PASSWORD), tmp_path / FILE_NAME
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert b"$argon2id$" in path.read_bytes()
    assert not any(secret.encode() in path.read_bytes() for secret in (PASSWORD, token))


@pytest.mark.parametrize("direction", [1, -1], ids=["time passes", "clock set back"])
def test_session_expires(store, clock, direction):
    token = store.create_token_session()
    clock.time += direction * (SESSION_LIFETIME_S - 1)
    assert store.find_session_account(token) == TOKEN_ACCOUNT
    clock.time += direction
    assert store.find_session_account(token) is None


def test_new_password_ends_the_other_sessions(store):
    retained_token, other_token = store.sign_in(NAME, PASSWORD), store.sign_in(NAME, PASSWORD)
    store.set_password(NAME, OTHER_PASSWORD, "test", retained_token)
    assert store.find_session_account(retained_token)
    assert store.find_session_account(other_token) is None


def test_session_of_a_removed_account_does_not_pass_to_a_namesake(store):
    token = store.sign_in(NAME, PASSWORD)
    store.remove_account(NAME, "test")
    store.add_account(NAME, Role.ADMIN, OTHER_PASSWORD, "test")
    assert store.find_session_account(token) is None


def test_role_change_applies_to_open_sessions(store):
    token = store.sign_in(NAME, PASSWORD)
    store.set_role(NAME, Role.VIEWER, "test")
    assert store.find_session_account(token).role == Role.VIEWER


@pytest.mark.parametrize(
    ("name", "password", "message"),
    [
        ("desk-2", "short", "12 to 256 characters"),
        ("desk-2", "a" * 20, "5 different characters"),
        ("reception-desk", "Reception-Desk1", "besides the account's name"),
        (" ", PASSWORD, "1 to 64 printable"),
        ("desk\x1b[2J", PASSWORD, "1 to 64 printable"),
        (NAME.upper(), PASSWORD, "already exists"),
    ],
)
def test_invalid_account_is_refused(store, name, password, message):
    with pytest.raises(InputError, match=message):
        store.add_account(name, Role.VIEWER, password, "test")


def test_reading_creates_no_file(tmp_path):
    assert AccountStore(tmp_path, ignore_event).find_session_account("token") is None
    assert list(tmp_path.iterdir()) == []


def test_corrupt_file_is_named(tmp_path):
    (tmp_path / FILE_NAME).write_bytes(b"x" * 4096)
    with pytest.raises(StorageError, match=FILE_NAME):
        AccountStore(tmp_path, ignore_event).list_accounts()


class TestCommands:
    @pytest.fixture(autouse=True)
    def create_gallery(self, tmp_path):
        Gallery(tmp_path).create()

    def test_password_recovers_an_account(self, store, tmp_path):
        invoke_cli("accounts", "password", NAME, "--data", tmp_path, stdin=f"{OTHER_PASSWORD}\r\n")
        assert store.sign_in(NAME, OTHER_PASSWORD)

    def test_add_role_remove_and_list(self, store, tmp_path):
        for arguments in (
            ["add", "desk-2", "--role", "Admin"],
            ["role", "desk-2", "viewer"],
            ["remove", NAME],
        ):
            invoke_cli("accounts", *arguments, "--data", tmp_path, stdin=PASSWORD)
        assert invoke_cli("accounts", "list", "--json", "--data", tmp_path).stdout.splitlines() == [
            '{"name": "admin-1", "role": "admin"}',
            '{"name": "desk-2", "role": "viewer"}',
        ]

    def test_sign_out_ends_every_session(self, tmp_path):
        store = AccountStore(tmp_path, ignore_event)
        token = store.create_token_session()
        invoke_cli("accounts", "sign-out", "--data", tmp_path)
        assert store.find_session_account(token) is None

    def test_mistyped_data_directory_is_an_error(self, tmp_path):
        with pytest.raises(InputError, match="check --data"):
            invoke_cli(
                "accounts", "add", NAME, "--role", "admin", "--data", tmp_path / "typo", stdin=PASSWORD
            )

    def test_change_reaches_the_running_agent_and_its_audit(self, agent):
        invoke_cli(
            "accounts", "add", "desk-3", "--role", "viewer", "--data", agent.config.data, stdin=PASSWORD
        )
        agent.sign_in("desk-3")
        entries = wait_for(lambda: agent.call_api("GET", "audit?event=account_added")["entries"])
        assert (entries[0]["by"], entries[0]["outcome"]) == ("command", "desk-3, viewer")
