// These packages listen on every address and have no option for it. This keeps them on loopback.
import dns from "node:dns";
import net from "node:net";

const { listen } = net.Server.prototype;
const { lookup } = dns;

net.Server.prototype.listen = function (port, ...rest) {
  // Their callers read the port at once, so the address must be found without a wait.
  dns.lookup = (address, ...others) => {
    const done = others.at(-1);
    return others[0].all ? done(null, [{ address, family: 4 }]) : done(null, address, 4);
  };
  try {
    return listen.call(this, port, "127.0.0.1", ...rest.filter((each) => each instanceof Function));
  } finally {
    dns.lookup = lookup;
  }
};
