from tests.workspace.conftest import home, mode, on_path, open_workspace  # noqa: F401
