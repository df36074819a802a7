"""A real SMTP server on the loopback address."""

from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from benchmarks.services import free_port, wait_for


class Mailbox:
    def __init__(self):
        self.port, self.messages, self._controller = free_port(), [], None

    @property
    def settings(self):
        return {"smtp_host": "127.0.0.1", "smtp_port": self.port}

    def start(self):
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port, ready_timeout=30)
        self._controller.start()

    def stop(self):
        if self._controller:
            self._controller.stop()
        self._controller = None

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    def to(self, address):
        return [message for message in self.messages if message["To"] == address]

    def wait_for(self, address):
        return wait_for(lambda: self.to(address), f"mail to {address}")[0]
