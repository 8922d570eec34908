"""fakesnow on loopback, with a way to load rows and inject faults. It runs in an environment of its own."""

import gzip
import json
import sys

import uvicorn
from fakesnow.server import app, shared_fs

faults, logins, queries = [], [], []
ERRORS = {
    "denied": ("002003", "Object does not exist or not authorized."),
    "too much": ("090030", "Information schema query returned too much data."),
    "expired": ("390114", "Authentication token has expired. The user must authenticate again."),
}


async def reply(send, status, body, missing=0):
    data = json.dumps(body).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", str(len(data) + missing).encode())]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": data})


def control(request):
    cursor = shared_fs.connect().cursor()
    for sql, parameters in request.get("sql", ()):
        cursor.execute(sql, parameters)
    if "faults" in request:
        faults[:], logins[:], queries[:] = request["faults"], [], []
    return {"logins": logins, "queries": queries, "faults": faults}


async def wrapped(scope, receive, send):
    body, more = b"", True
    while more:
        message = await receive()
        body, more = body + message.get("body", b""), message.get("more_body")
    path = scope["path"]
    if path == "/oauth/token":
        return await reply(send, 200, {"access_token": "issued", "token_type": "Bearer", "expires_in": 600})
    request = json.loads(gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body or b"{}")
    if path == "/control":
        return await reply(send, 200, control(request))
    if sql := request.get("sqlText"):
        queries.append(sql)
        if fault := next((fault for fault in faults if fault["on"] in sql and fault["times"]), None):
            fault["times"] -= 1
            if fault["kind"] in ERRORS:
                code, text = ERRORS[fault["kind"]]
                data = {"errorCode": code, "sqlState": "02000"}
                return await reply(send, 200, {"success": False, "code": code, "message": text, "data": data})
            return await (
                reply(send, 200, {}, missing=500) if fault["kind"] == "drop" else reply(send, fault["kind"], {})
            )

    async def again():
        return {"type": "http.request", "body": body}

    if "login-request" not in path:
        return await app(scope, again, send)
    logins.append(request["data"])
    sent = []

    async def keep(message):
        sent.append(message.get("body", b""))

    await app(scope, again, keep)
    answer = json.loads(b"".join(sent))
    # Version 5 of the connector refuses a login without these two.
    answer["data"] |= {"masterToken": "master", "sessionId": 1}
    return await reply(send, 200, answer)


if __name__ == "__main__":
    for setting in ("autoinstall_known_extensions", "autoload_known_extensions"):
        shared_fs.duck_conn.execute(f"SET GLOBAL {setting} = false")
    uvicorn.run(wrapped, host="127.0.0.1", port=int(sys.argv[1]), lifespan="off", log_level="critical")
