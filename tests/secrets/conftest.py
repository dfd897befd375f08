from tests.workspace.conftest import home, open_workspace, sandboxed  # noqa: F401
