"""The four wires as the scripted server speaks them.

Each reads a request into chat completions' shape, and writes a `Reply` whole or as a stream.
tests/models/test_sdks.py has the providers' own SDKs read what they write.
"""

import json


def sse(data):
    return f"data: {json.dumps(data)}\n\n".encode()


class OpenAiWire:
    name = "openai"
    path = "/v1/chat/completions"

    def parse(self, body):
        return body["messages"], [tool["function"]["name"] for tool in body.get("tools", [])]

    def whole(self, reply):
        message = {"role": "assistant", "content": reply.text}
        if reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        if calls := self._calls(reply):
            message["tool_calls"] = calls
        choice = {"index": 0, "message": message, "finish_reason": self._finish(reply)}
        return {"id": "c", "model": "m", "choices": [choice], "usage": self._usage(reply)}

    def stream(self, reply):
        deltas = [{"reasoning_content": piece} for piece in reply.pieces(reply.reasoning)]
        deltas += [{"content": piece} for piece in reply.pieces()]
        deltas += [{"tool_calls": [call]} for call in self._calls(reply)]
        for delta in deltas:
            yield sse({"id": "c", "choices": [{"index": 0, "delta": delta}]})
        last = {"index": 0, "delta": {}, "finish_reason": self._finish(reply)}
        yield sse({"id": "c", "choices": [last]})
        yield sse({"id": "c", "choices": [], "usage": self._usage(reply)}) + b"data: [DONE]\n\n"

    def _calls(self, reply):
        return [
            {
                "index": index,
                "id": f"theirs_{index}",
                "type": "function",
                "function": {"name": name, "arguments": arguments},
            }
            for index, (name, arguments) in enumerate(reply.calls())
        ]

    def _finish(self, reply):
        return reply.finish_reason or ("tool_calls" if reply.tool_calls else "stop")

    def _usage(self, reply):
        return {
            "prompt_tokens": reply.input_tokens,
            "completion_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens + reply.output_tokens,
            "prompt_tokens_details": {"cached_tokens": reply.cache_read_tokens},
        }


class AnthropicWire:
    """Its `base_url` is the server's `origin`. Malformed tool arguments can only be streamed."""

    name = "anthropic"
    path = "/v1/messages"
    signature = "signed"

    def parse(self, body):
        messages = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        for message in body["messages"]:
            content = message["content"]
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            is_user = message["role"] == "user"
            messages += self._from_user(blocks) if is_user else [self._from_assistant(blocks)]
        return messages, [tool["name"] for tool in body.get("tools", [])]

    def whole(self, reply):
        content = self._thoughts(reply, reply.reasoning, self.signature)
        content += [{"type": "text", "text": reply.text}] if reply.text else []
        for index, (name, arguments) in enumerate(reply.calls()):
            content.append(self._tool_use(index, name, json.loads(arguments or "{}")))
        return self._message(reply, content, self._finish(reply), reply.output_tokens)

    def stream(self, reply):
        yield self._event("message_start", message=self._message(reply, [], None, 1))
        for index, (block, deltas) in enumerate(self._streamed_blocks(reply)):
            yield self._event("content_block_start", index=index, content_block=block)
            for delta in deltas:
                yield self._event("content_block_delta", index=index, delta=delta)
            yield self._event("content_block_stop", index=index)
        delta, usage = {"stop_reason": self._finish(reply)}, {"output_tokens": reply.output_tokens}
        yield self._event("message_delta", delta=delta, usage=usage) + self._event("message_stop")

    def _streamed_blocks(self, reply):
        def deltas(kind, field, text):
            return [{"type": f"{kind}_delta", field: piece} for piece in reply.pieces(text)]

        for thought in self._thoughts(reply, "", ""):
            signed = {"type": "signature_delta", "signature": self.signature}
            yield thought, [*deltas("thinking", "thinking", reply.reasoning), signed]
        if reply.text:
            yield {"type": "text", "text": ""}, deltas("text", "text", reply.text)
        for index, (name, arguments) in enumerate(reply.calls()):
            yield self._tool_use(index, name, {}), deltas("input_json", "partial_json", arguments)

    def _from_user(self, blocks):
        messages = [
            {"role": "tool", "tool_call_id": block["tool_use_id"], "content": self._said(block)}
            for block in blocks
            if block["type"] == "tool_result"
        ]
        parts = [self._part(block) for block in blocks if block["type"] != "tool_result"]
        if parts and all(part["type"] == "text" for part in parts):
            parts = "".join(part["text"] for part in parts)
        return [*messages, {"role": "user", "content": parts}] if parts else messages

    def _said(self, result):
        content = result.get("content", "")
        return content if isinstance(content, str) else "".join(part["text"] for part in content)

    def _part(self, block):
        if block["type"] == "text":
            return {"type": "text", "text": block["text"]}
        url = "data:{media_type};base64,{data}".format(**block["source"])
        if block["type"] == "image":
            return {"type": "image_url", "image_url": {"url": url}}
        return {"type": "file", "file": {"file_data": url}}

    def _from_assistant(self, blocks):
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        message = {"role": "assistant", "content": text or None}
        for block in blocks:
            if block["type"] == "thinking":
                message["reasoning_content"] = block["thinking"]
            elif block["type"] == "tool_use":
                function = {"name": block["name"], "arguments": json.dumps(block["input"])}
                call = {"id": block["id"], "type": "function", "function": function}
                message.setdefault("tool_calls", []).append(call)
        return message

    def _thoughts(self, reply, thinking, signature):
        block = {"type": "thinking", "thinking": thinking, "signature": signature}
        return [block] if reply.reasoning else []

    def _tool_use(self, index, name, arguments):
        return {"type": "tool_use", "id": f"theirs_{index}", "name": name, "input": arguments}

    def _message(self, reply, content, stop_reason, output_tokens):
        usage = {
            "input_tokens": reply.input_tokens - reply.cache_read_tokens,
            "cache_read_input_tokens": reply.cache_read_tokens,
            "output_tokens": output_tokens,
        }
        message = {"id": "c", "type": "message", "role": "assistant", "model": "m"}
        return message | {"content": content, "stop_reason": stop_reason, "usage": usage}

    def _finish(self, reply):
        names = {"stop": "end_turn", "length": "max_tokens", "content_filter": "refusal"}
        names["tool_calls"] = "tool_use"
        finish = reply.finish_reason or ("tool_calls" if reply.tool_calls else "stop")
        return names.get(finish, finish)

    def _event(self, kind, **fields):
        return f"event: {kind}\n".encode() + sse({"type": kind, **fields})


class ResponsesWire:
    name = "responses"
    path = "/v1/responses"
    sealed = "sealed"

    def parse(self, body):
        system = body.get("instructions")
        messages = [{"role": "system", "content": system}] if system else []
        for item in body["input"]:
            if item["type"] == "function_call_output":
                result = {"tool_call_id": item["call_id"], "content": item["output"]}
                messages.append({"role": "tool"} | result)
            elif item.get("role") == "user":
                messages.append({"role": "user", "content": self._from_user(item["content"])})
            else:
                if not messages or messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant", "content": None})
                self._add_to_assistant(messages[-1], item)
        return messages, [tool["name"] for tool in body.get("tools", [])]

    def whole(self, reply):
        reasons = {"length": "max_output_tokens", "stop": None, "tool_calls": None}
        reason = reasons.get(reply.finish_reason, reply.finish_reason)
        usage = {
            "input_tokens": reply.input_tokens,
            "input_tokens_details": {
                "cached_tokens": reply.cache_read_tokens,
                "cache_write_tokens": 0,
            },
            "output_tokens": reply.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": reply.input_tokens + reply.output_tokens,
        }
        return self._response("incomplete" if reason else "completed", self._items(reply)) | {
            "incomplete_details": {"reason": reason} if reason else None,
            "usage": usage,
        }

    def stream(self, reply):
        whole = self.whole(reply)
        yield self._event("created", response=self._response("in_progress", []))
        for index, item in enumerate(whole["output"]):
            at = {"output_index": index, "item_id": item["id"]}
            if item["type"] == "message":
                empty = item | {"content": [item["content"][0] | {"text": ""}]}
                kind, text, at = (
                    "output_text",
                    reply.text,
                    at | {"content_index": 0, "logprobs": []},
                )
            elif item["type"] == "reasoning":
                empty = item | {"summary": [], "encrypted_content": None}
                kind, text, at = (
                    "reasoning_summary_text",
                    reply.reasoning,
                    at | {"summary_index": 0},
                )
            else:
                empty = item | {"arguments": ""}
                kind, text = "function_call_arguments", item["arguments"]
            yield self._event("output_item.added", output_index=index, item=empty)
            for piece in reply.pieces(text):
                yield self._event(f"{kind}.delta", delta=piece, **at)
            yield self._event("output_item.done", output_index=index, item=item)
        yield self._event(whole["status"], response=whole)

    def _items(self, reply):
        items = []
        if reply.reasoning:
            summary = [{"type": "summary_text", "text": reply.reasoning}]
            thought = {"type": "reasoning", "id": "rs_1", "summary": summary}
            items.append(thought | {"encrypted_content": self.sealed})
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
            items.append(message | {"content": content})
        for index, (name, arguments) in enumerate(reply.calls()):
            ids = {"type": "function_call", "id": f"fc_{index}", "call_id": f"theirs_{index}"}
            items.append(ids | {"name": name, "arguments": arguments})
        return items

    def _from_user(self, content):
        def part(each):
            if each["type"] == "input_image":
                return {"type": "image_url", "image_url": {"url": each["image_url"]}}
            if each["type"] == "input_file":
                return {"type": "file", "file": {"file_data": each["file_data"]}}
            return {"type": "text", "text": each["text"]}

        return content if isinstance(content, str) else [part(each) for each in content]

    def _add_to_assistant(self, message, item):
        if item["type"] == "reasoning":
            message["reasoning_content"] = "".join(part["text"] for part in item["summary"])
        elif item["type"] == "function_call":
            function = {"name": item["name"], "arguments": item["arguments"]}
            call = {"id": item["call_id"], "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call)
        elif isinstance(content := item["content"], str):
            message["content"] = content
        else:
            message["content"] = "".join(part["text"] for part in content)

    def _response(self, status, output):
        fixed = {"id": "resp_1", "object": "response", "created_at": 0, "model": "m", "tools": []}
        settings = {"parallel_tool_calls": True, "tool_choice": "auto"}
        return fixed | settings | {"status": status, "output": output}

    def _event(self, kind, **fields):
        event = {"type": f"response.{kind}", "sequence_number": 0, **fields}
        return f"event: response.{kind}\n".encode() + sse(event)


class GeminiWire:
    """The server copies `model` and `stream` from the path into the body that a script sees."""

    name = "gemini"
    path = "/v1/models/{model}:{method}"
    signature = "c2lnbmVk"

    def parse(self, body):
        system = body.get("systemInstruction", {}).get("parts", [])
        messages = [{"role": "system", "content": part["text"]} for part in system]
        for content in body["contents"]:
            parts = content["parts"]
            if content["role"] == "model":
                messages.append(self._from_model(parts))
            elif "functionResponse" in parts[0]:
                messages += [self._result(part["functionResponse"]) for part in parts]
            elif all("text" in part for part in parts):
                messages.append({"role": "user", "content": "".join(p["text"] for p in parts)})
            else:
                messages.append({"role": "user", "content": [self._part(part) for part in parts]})
        tools = [each for tool in body.get("tools", []) for each in tool["functionDeclarations"]]
        return messages, [tool["name"] for tool in tools]

    def whole(self, reply):
        parts = [{"text": reply.reasoning, "thought": True}] if reply.reasoning else []
        parts += [{"text": reply.text}] if reply.text else []
        return self._response(reply, parts + self._calls(reply), is_last=True)

    def stream(self, reply):
        parts = [{"text": piece, "thought": True} for piece in reply.pieces(reply.reasoning)]
        parts += [{"text": piece} for piece in reply.pieces()]
        for part in parts + self._calls(reply):
            yield sse(self._response(reply, [part], is_last=False))
        yield sse(self._response(reply, [{"text": ""}], is_last=True))

    def _calls(self, reply):
        calls = [
            {"functionCall": {"name": name, "args": self._arguments(arguments)}}
            for name, arguments in reply.calls()
        ]
        if calls and reply.reasoning:
            calls[0]["thoughtSignature"] = self.signature
        return calls

    def _arguments(self, text):
        """Gemini itself sends only objects. Text that is no JSON is passed on as it is."""
        try:
            return json.loads(text or "{}")
        except ValueError:
            return text

    def _response(self, reply, parts, *, is_last):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
        usage = {"promptTokenCount": reply.input_tokens, "totalTokenCount": reply.input_tokens}
        if is_last:
            names = {"length": "MAX_TOKENS", "content_filter": "SAFETY", "tool_calls": "STOP"}
            reason = reply.finish_reason or "stop"
            candidate["finishReason"] = names.get(reason, reason.upper())
            usage["candidatesTokenCount"] = reply.output_tokens
            usage["cachedContentTokenCount"] = reply.cache_read_tokens
            usage["totalTokenCount"] += reply.output_tokens
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "m"}

    def _from_model(self, parts):
        message = {
            "role": "assistant",
            "content": "".join(p.get("text", "") for p in parts) or None,
        }
        for call in (part["functionCall"] for part in parts if "functionCall" in part):
            function = {"name": call["name"], "arguments": json.dumps(call["args"])}
            written = {"id": call["id"], "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(written)
        return message

    def _result(self, result):
        (content,) = result["response"].values()
        return {"role": "tool", "tool_call_id": result["id"], "content": content}

    def _part(self, part):
        if "text" in part:
            return {"type": "text", "text": part["text"]}
        url = "data:{mimeType};base64,{data}".format(**part["inlineData"])
        if url.startswith("data:image/"):
            return {"type": "image_url", "image_url": {"url": url}}
        return {"type": "file", "file": {"file_data": url}}


WIRES = [OpenAiWire(), AnthropicWire(), ResponsesWire(), GeminiWire()]
