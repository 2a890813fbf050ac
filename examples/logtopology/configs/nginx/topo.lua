-- Sends a record of each request to Topo's http source, in batches, and never makes a request wait.
--
-- A request only adds a line to its worker's queue, in the log phase, when the client has its answer. A timer posts the
-- batches in order, one at a time. A batch keeps its Idempotency-Key until it is confirmed, so it is stored once however
-- often it is sent. The queue is in memory and is bounded: what cannot be kept is counted.
--
-- It needs only ngx_http_lua_module and stub_status. See collector.conf for the directives that call it.

local topo = {}

local settings = {
    host = "127.0.0.1",             -- a name needs nginx's resolver directive
    port = 7670,
    path = "/nginx",
    token = false,
    tls = false,                    -- needs lua_ssl_trusted_certificate
    tls_name = false,               -- the name in the certificate, if that is not the host
    max_connections = 10000,        -- with more of nginx's connections active, requests are served and not recorded
    max_queue = 16 * 1024 * 1024,   -- bytes for each worker; past it, new records are dropped
    max_field = 16 * 1024,          -- bytes; a longer value is cut, and ends in "[cut]"
    batch = 256 * 1024,             -- bytes at which a batch goes at once
    flush = 1,                      -- seconds after which it goes anyway
    timeout = 30,                   -- seconds to wait for an answer
}

local FIELDS = {
    "time_local", "request", "request_method", "content_type", "request_body", "http_referer",
    "remote_addr", "http_user_agent", "time_iso8601", "server_addr", "http_cookie",
}
local COUNTS = { "sent", "shed", "dropped", "rejected", "retries" }

local counts = assert(ngx.shared.topo, "topo.lua needs the directive: lua_shared_dict topo 64k;")

local function count(name, n)
    counts:incr(name, n, 0)
end

---- The record ----

-- Every "#" is escaped, and not only a whole delimiter: a value that ended in "#CS" would make one with the next "#".
local UNSAFE = "[%z\1-\31\127#\\]"
local ESCAPES = {}
for byte = 0, 127 do
    ESCAPES[string.char(byte)] = string.format("\\x%02X", byte)
end
-- "-" stands for no value, and "CS" between two delimiters would look like a third.
local WHOLE = { [""] = "-", ["-"] = "\\x2D", ["CS"] = "\\x43S" }

local values = {}

local function record()
    for i, name in ipairs(FIELDS) do
        local value = ngx.var[name] or ""
        if #value > settings.max_field then
            value = value:sub(1, settings.max_field) .. "[cut]"
        end
        values[i] = WHOLE[value] or value:gsub(UNSAFE, ESCAPES)
    end
    return table.concat(values, "#CS#") .. "\n"
end

---- The queue, of this worker ----

local lines, lines_bytes = {}, 0     -- the batch that is filling
local batches = {}                   -- sealed ones, the oldest first
local queued_bytes = 0               -- of both
local key_prefix, sealed = nil, 0
local sending = false
local reported = { shed = 0, dropped = 0 }

local function seal()
    if #lines > 0 then
        sealed = sealed + 1
        batches[#batches + 1] = { key = key_prefix .. sealed, body = table.concat(lines), records = #lines }
        lines, lines_bytes = {}, 0
    end
end

---- Sending ----

local function head(batch)
    return {
        "POST ", settings.path, " HTTP/1.1\r\n",
        "Host: ", settings.host, ":", settings.port, "\r\n",
        settings.token and ("Authorization: Bearer " .. settings.token .. "\r\n") or "",
        "Content-Type: text/plain\r\n",
        "Content-Length: ", #batch.body, "\r\n",
        "Idempotency-Key: ", batch.key, "\r\n\r\n",
    }
end

-- Returns the answer's status and its head, or nil and the error.
local function exchange(socket, batch)
    local ok, err = socket:connect(settings.host, settings.port)
    if ok and settings.tls then
        ok, err = socket:sslhandshake(false, settings.tls_name or settings.host, true)
    end
    if not ok then
        return nil, err
    end
    -- A server that rejects a batch by its head may hang up on the body, and the answer is still there to read.
    socket:send({ head(batch), batch.body })
    local answer
    answer, err = socket:receiveuntil("\r\n\r\n")()
    return tonumber(answer and answer:match("^HTTP/1%.%d (%d%d%d)")), answer or err
end

-- Returns true if the batch is done with, or else false and the seconds to wait.
local function post(batch)
    local socket = ngx.socket.tcp()
    socket:settimeout(settings.timeout * 1000)
    local status, answer = exchange(socket, batch)
    if status == 204 then -- it has no body, so the connection is ready for the next
        socket:setkeepalive(60 * 1000, 1)
    else
        socket:close()
    end

    if status and status >= 200 and status < 300 then
        count("sent", batch.records)
        return true
    elseif status == 400 or status == 413 or status == 415 then -- it would fail for ever, and hold up the rest
        count("rejected", batch.records)
        ngx.log(ngx.ERR, "topo: ", batch.records, " records were rejected with status ", status)
        return true
    end
    count("retries", 1)
    ngx.log(ngx.ERR, "topo: will send again after: ", answer:match("^[^\r]*"))
    return false, math.min(tonumber(answer:lower():match("\nretry%-after: *(%d+)")) or 1, 5)
end

-- Sends until the queue is empty. In a worker that is exiting, on a reload or a quit, it gives up at the first failure.
local function send_all()
    while batches[1] do
        local done, wait = post(batches[1])
        if done then
            queued_bytes = queued_bytes - #table.remove(batches, 1).body
        elseif ngx.worker.exiting() then
            seal()
            local lost = 0
            for _, batch in ipairs(batches) do
                lost = lost + batch.records
            end
            batches, queued_bytes = {}, 0
            count("dropped", lost)
            ngx.log(ngx.ERR, "topo: the worker exits with ", lost, " records unsent")
        else
            ngx.sleep(wait)
        end
    end
end

local function send()
    if sending then
        return
    end
    sending = true
    local ok, err = pcall(send_all)
    sending = false
    assert(ok, err)
end

-- One worker speaks for all, since the counts are shared.
local function report()
    for name, before in pairs(reported) do
        reported[name] = counts:get(name) or 0
        if reported[name] > before then
            ngx.log(ngx.ERR, "topo: ", reported[name] - before, " records ", name, ", ", reported[name], " in all")
        end
    end
end

-- nginx also runs it, early, when the worker begins to exit.
local function tick()
    if ngx.worker.id() == 0 then
        report()
    end
    seal()
    send()
end

---- What nginx calls ----

-- For init_worker_by_lua_block. The options replace the settings at the top of this file.
function topo.start(options)
    for name, value in pairs(options or {}) do
        assert(settings[name] ~= nil, "topo.start: there is no setting " .. tostring(name))
        settings[name] = value
    end
    local random = assert(io.open("/dev/urandom", "rb"))
    key_prefix = ngx.md5(random:read(16)) .. "-"
    random:close()
    for name in pairs(reported) do
        reported[name] = counts:get(name) or 0 -- the counts outlive a reload
    end
    assert(ngx.timer.every(settings.flush, tick))
end

-- For log_by_lua_block.
function topo.log()
    if tonumber(ngx.var.connections_active) > settings.max_connections then
        return count("shed", 1)
    end
    local line = record()
    if queued_bytes + #line > settings.max_queue then
        return count("dropped", 1)
    end
    lines[#lines + 1] = line
    lines_bytes, queued_bytes = lines_bytes + #line, queued_bytes + #line
    -- An exiting worker has had its last tick. It can still start a timer with no delay.
    if lines_bytes >= settings.batch or ngx.worker.exiting() then
        seal()
        if not sending then
            ngx.timer.at(0, send)
        end
    end
end

-- For content_by_lua_block: the counts of all workers, in Prometheus's text format.
function topo.status()
    ngx.header.content_type = "text/plain"
    for _, name in ipairs(COUNTS) do
        ngx.say("topo_nginx_", name, "_total ", counts:get(name) or 0)
    end
end

return topo
