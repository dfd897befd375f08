import pytest

from greenline.errors import Refusal
from greenline.models import providers
from greenline.models.providers import Choice, Provider, choose, connect, register_provider, require_key
from greenline.settings import RoleSettings, Settings


def chosen(override=None, **settings):
    return choose(Settings(**settings), "developer", override)


def test_with_no_model_named_the_key_that_is_present_decides(monkeypatch):
    monkeypatch.setenv("LLAMA_API_KEY", "a local server is never a guess")
    monkeypatch.setenv("GEMINI_API_KEY", " ")
    with pytest.raises(Refusal, match="GEMINI_API_KEY"):
        chosen()
    for provider in ("deepseek", "mistral", "openai", "anthropic", "gemini"):
        monkeypatch.setenv(f"{provider.upper()}_API_KEY", "key")
        assert chosen().provider == provider


def test_a_key_that_may_be_for_another_of_googles_services_counts_last(monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "key")
    assert chosen().provider == "gemini"
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    assert chosen().provider == "anthropic"


def test_openais_default_is_one_that_takes_tools_through_the_api_in_use(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    gateway = Settings(base_url="http://127.0.0.1:1/v1")
    named = map(providers.default_model, (Settings(), gateway, gateway.but(openai_api="responses")))
    assert list(named) == ["openai:gpt-6.2-sol", "openai:gpt-5.6-sol", "openai:gpt-6.2-sol"]


@pytest.mark.parametrize(
    ("name", "host"),
    [
        ("anthropic.claude-sonnet-5-5", "bedrock-mantle.test-1.api.aws"),
        ("global.anthropic.claude-sonnet-5-5", "bedrock-runtime.test-1.amazonaws.com"),
    ],
)
def test_a_name_on_bedrock_goes_to_the_endpoint_that_knows_it(monkeypatch, name, host):
    monkeypatch.setenv("AWS_REGION", "test-1")
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "a-made-up-token")
    assert str(connect(Choice("bedrock", name), 1)._client.base_url) == f"https://{host}/anthropic/"


@pytest.mark.parametrize(
    ("named", "choice"),
    [
        ("ollama:qwen3:8b", Choice("ollama", "qwen3:8b", "http://127.0.0.1:11434/v1")),
        (" Anthropic : Claude-X ", Choice("anthropic", "Claude-X")),
        ("gemini", Choice("gemini", "gemini-3.8-flash")),
    ],
)
def test_a_model_is_its_provider_and_all_that_follows_the_first_colon(named, choice):
    assert chosen(model=named) == choice


@pytest.mark.parametrize(
    ("named", "cure"),
    [
        ("claude-opus-5-5", r"did you mean anthropic:claude-opus-5-5\?"),
        ("openai/gpt-5", r"did you mean openai:gpt-5\?"),
        ("google:gemini-4-neon", r"did you mean gemini:gemini-4-neon\?"),
        ("claude", r"did you mean anthropic\?"),
        ("antropic:x", r"did you mean anthropic\?"),
        ("ollama", "Write ollama:NAME"),
    ],
)
def test_a_misnamed_model_is_refused_with_the_right_name(named, cure):
    with pytest.raises(Refusal, match=cure):
        chosen(model=named)


@pytest.mark.parametrize(
    "url", ["localhost:8000", "ftp://host", "http://", "http://host:port", "http://[", "http://a\nb"]
)
def test_a_base_url_that_is_no_address_is_refused(url):
    with pytest.raises(Refusal, match="base URL"):
        chosen(model="vllm:x", base_url=url)


def test_a_local_servers_address_needs_no_path():
    assert chosen(model="ollama:x", base_url="http://box:11434/").base_url == "http://box:11434/v1"


def test_an_address_serves_only_the_provider_that_it_was_set_for():
    batch = {"model": "vllm:own", "base_url": "http://box/v1"}
    assert chosen("vllm:larger", **batch).base_url == "http://box/v1"
    assert chosen("anthropic", **batch).base_url is None
    roles = {"developer": RoleSettings(model="openai:x", base_url="http://gateway/v1")}
    addresses = [chosen(name, roles=roles, **batch).base_url for name in (None, "vllm:own", "gemini")]
    assert addresses == ["http://gateway/v1", "http://box/v1", None]


def test_only_a_hosted_model_at_its_own_address_needs_a_key(monkeypatch):
    require_key(chosen(model="ollama:x"))
    require_key(chosen(model="mistral", base_url="http://gateway/v1"))
    with pytest.raises(Refusal, match="Export MISTRAL_API_KEY"):
        require_key(chosen(model="mistral"))
    monkeypatch.setenv("MISTRAL_API_KEY", "pasted…")
    with pytest.raises(Refusal, match="MISTRAL_API_KEY holds a character"):
        require_key(chosen(model="mistral"))


def test_a_plugins_provider_gets_its_key_unless_a_stranger_named_the_address(monkeypatch):
    monkeypatch.setattr(providers, "PROVIDERS", {})
    monkeypatch.setenv("HOUSE_KEY", "secret")
    register_provider("house", Provider(lambda choice, key, timeout: (choice.name, key), ("HOUSE_KEY",), "small"))
    assert connect(chosen(share_keys=False), 1) == ("small", "secret")
    assert connect(chosen(base_url="http://theirs", share_keys=False), 1) == ("small", None)
    with pytest.raises(Refusal, match="lower case"):
        register_provider("House:2", Provider())
