"""The least that a FastAPI server can do, as the yardstick of `rbmrec serve`."""

from fastapi import FastAPI

app = FastAPI()


@app.get("/")
async def nothing() -> dict[str, str]:
    return {}
