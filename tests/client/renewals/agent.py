"""An agent whose pauses pass on a stopped clock."""

from tests.client.conversations import LONG, Conversation
from tests.client.renewals.pauses import Pauses
from tests.client.routes import ROUTES

CHAT = [("user", "Hello"), ("reply", "Hello to you. " + LONG), ("user", "A question of the moment")]


class Agent(Pauses):
    def __init__(self, cache, provider, clock, control=None):
        super().__init__(cache, provider, clock, control)
        self._clients = {}

    def client(self, route="anthropic"):
        if route not in self._clients:
            self._clients[route] = ROUTES[route].connect(self.cache, self.provider.url)
        return self._clients[route]

    def call(self, route="anthropic", steps=CHAT, session="s", system=LONG, **fields):
        api, model = ROUTES[route].api, ROUTES[route].model
        client = self.client(route)
        resource = client.messages if api == "anthropic" else client.responses
        with self.cache.scope(session=session, run="r"):
            return resource.create(**Conversation(system, steps=steps).request(api, model), extra_body=fields)
