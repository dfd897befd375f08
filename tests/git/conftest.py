from tests.workspace.conftest import bench, home, mode, on_path  # noqa: F401
