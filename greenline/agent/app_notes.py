"""What an agent is told of the project's services and generated files, and of the user's own servers."""

from greenline.agent.text import paragraphs
from greenline.settings import Service, Settings

_ADDRESS_IN = {"postgres": "$DATABASE_URL", "redis": "$REDIS_URL"}
_FOLLOW_EDITS = "Those that run the project's code start again by themselves after you change it."
_KEEP_OLD_CODE = "They keep the code that they started with, so restart them after you change it."


def app_notes(settings: Settings, is_outside: bool = False) -> str:
    return paragraphs(_services(settings, is_outside), _forwarded(settings), _generated(settings))


def services_beside_probes(settings: Settings) -> str:
    """For an agent whose every command has a checkout of its own."""
    heading = "These services start on fresh data beside each probe, as they do for the verifier:"
    return paragraphs(bool(settings.services) and "\n".join([heading, *_listed(settings)]), _forwarded(settings))


def _listed(settings: Settings) -> list[str]:
    return [f"- {name}: {_described(service)}" for name, service in settings.services.items()]


def _services(settings: Settings, is_outside: bool) -> str:
    if not settings.services:
        return ""
    lines = [
        "These services run beside your commands, for you alone. The verifier starts them on fresh data for each "
        "run, so no test needs to start them:",
        *_listed(settings),
        _KEEP_OLD_CODE if is_outside else _FOLLOW_EDITS,
        "Each one's log is $GREENLINE_APP/NAME.log. `$GREENLINE_APP/restart NAME` restarts one and those that come "
        "after it, and empties a database.",
    ]
    return "\n".join(lines)


def _described(service: Service) -> str:
    if service.use:
        return f"{service.use}, at {_ADDRESS_IN[service.use]}" + (f", after `{service.run}`" if service.run else "")
    return f"`{service.run}`" + (f", at {service.address}" if service.address else "")


def _forwarded(settings: Settings) -> str:
    if not settings.forward_ports:
        return ""
    return (
        f"What listens on port {', '.join(map(str, settings.forward_ports))} is the user's own server. It is real, "
        "other agents share it, and nothing that you do there is undone. Never migrate, reset or fill its existing "
        "databases. Work only in one that the tests create for themselves."
    )


def _generated(settings: Settings) -> str:
    if not settings.generated:
        return ""
    lines = (f"- {glob}: `{command}`" for glob, command in settings.generated.items())
    return "\n".join(["Never edit these files by hand. After you change what they are made from, run:", *lines])
