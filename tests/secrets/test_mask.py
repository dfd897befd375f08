"""Which values count as secret, and what the mask makes of text that holds them."""

import json

import pytest

from greenline.agent import files
from greenline.bus.events.batch import Notice
from greenline.secrets import finding
from greenline.secrets.mask import mask, mask_fields

PEM = "-----BEGIN PRIVATE KEY-----\nMadeUp1MadeUp2MadeUp3MadeUp4\n-----END PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("name", "value", "text", "masked"),
    [
        ("MYSQL_PWD", "made-up-pw-1", "got made-up-pw-1.", "got [hidden: MYSQL_PWD]."),
        ("DB", "postgres://app:made-up-pw-2@db/app", "{value}", "postgres://app:[hidden: DB]@db/app"),
        ("DB", "redis://:made%40up-pw-3@db", "made@up-pw-3", "[hidden: DB]"),
        ("DB", "mysql://app:made@up-pw-3@db/app", "{value}", "mysql://app:[hidden: DB]@db/app"),
        ("DB", "Server=db;Password=made-up-pw-4;Pool=1", "{value}", "Server=db;Password=[hidden: DB];Pool=1"),
        ("REMOTE", "https://madeup0123456789abc@git.invalid/a", "{value}", "https://[hidden: REMOTE]@git.invalid/a"),
        ("SLACK_WEBHOOK_URL", "https://hooks.invalid/made-up-pw-5", "/made-up-pw-5", "/[hidden: SLACK_WEBHOOK_URL]"),
        ("AUTH", "Bearer made-up-key-0006", "made-up-key-0006", "[hidden: AUTH]"),
        ("SIGNING_KEY", PEM, "MadeUp1MadeUp2MadeUp3MadeUp4", "[hidden: SIGNING_KEY]"),
        ("A_SECRET", "/MadeUp+Base64/Key7", "{value}", "[hidden: A_SECRET]"),
        ("A_SECRET", 'made"up\\pw-8', json.dumps('made"up\\pw-8'), '"[hidden: A_SECRET]"'),
        ("DB", "postgres://app:tiger@db", "a tiger at {value}", "a tiger at postgres://app:[hidden: DB]@db"),
        ("PGPASSWORD", "tiger", "PGPASSWORD=tiger, a tiger", "PGPASSWORD=[hidden: PGPASSWORD], a tiger"),
    ],
    ids=lambda _: "",  # pytest puts a test's id into the environment, where the mask would find it
)
def test_a_secret_is_masked(monkeypatch, name, value, text, masked):
    monkeypatch.setenv(name, value)
    assert mask(text.replace("{value}", value)) == masked


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PGPASSWORD", "postgres"),
        ("DB_PASSWORD", "test_password"),
        ("POSTGRES_PASSWORD", "mysecretpassword"),
        ("DATABASE_URL", "postgres://postgres:postgres@localhost/postgres"),
        ("DATABASE_URL", "postgres://shop:shop@localhost/shop"),
        ("MAX_TOKENS", "100000"),
        ("AUTH_URL", "https://login.invalid/oauth2/authorize"),
        ("SSH_AUTH_SOCK", "/tmp/ssh-AbC123/agent.7"),
        ("PWD", "/home/me/project-2024"),
        ("GIT_AUTHOR_NAME", "Some Body 2"),
        ("DB_PASSWORD", ""),
    ],
)
def test_an_ordinary_value_garbles_nothing(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert mask(text := f"{name}={value} and {value}") == text


SETTINGS = {
    "dotenv": ("MODE=dev\nexport DB_PASSWORD='made-up-1'\n", "MODE=dev"),
    "comment": ("DB_PASSWORD=made-up-1 # local\r\nMODE=dev\r\n", "MODE=dev"),
    "npmrc": ("registry=https://a.invalid/\n//a.invalid/:_authToken=made-up-1\n", "registry=https://a.invalid/"),
    "yarn": ('npmRegistryServer: "https://a.invalid"\nnpmAuthToken: made-up-1\n', "https://a.invalid"),
    "pip": ("[global]\nindex-url = https://me:made-up-1@a.invalid/simple\n", "index-url = https://a.invalid/simple"),
    "toml": ('registry = { url = "https://a.invalid", token = "made-up-1" }\n', 'token = "" }'),
    "json": ('{"db":{"port":1,"password":"made-up-1"}}', '{"db":{"port":1,"password":""}}'),
    "maven": ("<server><id>a</id><password>made-up-1</password></server>", "<server><id>a</id></server>"),
    "nuget": ('<add key="ClearTextPassword" value="made-up-1" />', '<add key="ClearTextPassword" value="" />'),
    "groovy": ("credentials {\n  password 'made-up-1'\n}", "password ''"),
    "git": ('[url "https://me:made-up-1@a.invalid/"]\n\tinsteadOf = a:\n', '[url "https://a.invalid/"]'),
}


@pytest.mark.parametrize(("text", "kept"), SETTINGS.values(), ids=SETTINGS)
def test_a_login_is_found_in_a_file_and_can_be_taken_out(text, kept):
    assert {secret.text for secret in finding.in_file(text)} == {"made-up-1"}
    anonymous = finding.without_logins(text)
    assert "made-up" not in anonymous and kept in anonymous


def test_a_key_in_a_private_file_is_found_whatever_it_is_called():
    text = f"STRIPE=sk_MadeUp0123456789abcdef\nIMAGE=registry.invalid/shop-2/api-server\n{PEM}\n"
    found = {secret.text for secret in finding.random_words("key.pem", text)}
    assert "sk_MadeUp0123456789abcdef" in found and "MadeUp1MadeUp2MadeUp3MadeUp4" in found
    assert not [text for text in found if "registry" in text]


def test_the_name_of_a_secret_setting_in_a_private_file_is_not_hidden_with_its_value():
    text = "SESSION_SECRET=MadeUp0123456789\n"
    found = [*finding.in_file(text), *finding.random_words(".env", text)]
    assert {(secret.name, secret.text) for secret in found} == {("SESSION_SECRET", "MadeUp0123456789")}


def test_a_file_that_is_read_and_written_back_keeps_its_secret_and_gains_no_other(monkeypatch, tmp_path):
    monkeypatch.setenv("DB_PASSWORD", "made-up-pw-10")
    monkeypatch.setenv("OTHER_KEY", "made-up-pw-11")
    (file := tmp_path / "local.cfg").write_text("pw=made-up-pw-10\nport=1\n")
    shown, _ = files.show(file)
    assert shown == "pw=[hidden: DB_PASSWORD]\nport=1\n"
    files.write(file, shown + "[hidden: OTHER_KEY]\n")
    files.edit(file, "[hidden: DB_PASSWORD]\nport=1", "[hidden: DB_PASSWORD]\nport=2")
    assert file.read_text() == "pw=made-up-pw-10\nport=2\n[hidden: OTHER_KEY]\n"


def test_only_the_named_fields_of_a_record_are_masked(monkeypatch):
    monkeypatch.setenv("A_KEY", "made-up-pw-12")
    notice = mask_fields(Notice(batch="made-up-pw-12", text="made-up-pw-12"), ["text"])
    assert (notice.batch, notice.text) == ("made-up-pw-12", "[hidden: A_KEY]")
