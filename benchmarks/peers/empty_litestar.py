"""The most that this framework and server can do: `empty_litestar.py PORT`."""

import sys

import uvicorn
from litestar import Litestar, post


@post("/one", status_code=200)
async def one() -> dict[str, object]:
    return {"ids": ["1000000000000"], "algorithm": "segment"}


@post("/many", status_code=200)
async def many() -> dict[str, object]:
    return {"ids": list(map(str, range(10**12, 10**12 + 1000))), "algorithm": "segment"}


if __name__ == "__main__":
    app = Litestar([one, many])
    uvicorn.run(app, port=int(sys.argv[1]), access_log=False, log_level="warning", ws="none")
