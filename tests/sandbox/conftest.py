from tests.workspace.conftest import home, layers, mode, not_in_tmp, on_path, open_workspace, sandboxed  # noqa: F401
