"""The ServerApp."""

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedlm_guard.config import Config
from fedlm_guard.errors import ERROR_PREFIX, InputError
from fedlm_guard.preload import import_libraries

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    try:
        config = Config.from_flat(context.run_config)
        # After the check above, because importing torch takes seconds.
        import_libraries()
        from fedlm_guard.server import Server

        Server(config, grid, context.run_id).run()
    except InputError as error:
        print(ERROR_PREFIX + " ".join(str(error).split()), flush=True)
        raise InputError(str(error)).with_traceback(None) from None  # marks the run as failed
