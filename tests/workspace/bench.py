from tests.workspace.helpers import need_sandbox  # noqa: F401
