from tests.workspace.conftest import bench, home, layers, mode, not_in_tmp, on_path, sandboxed  # noqa: F401
