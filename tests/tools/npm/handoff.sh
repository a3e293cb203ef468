# The conformance suite runs this as its client. It leaves the scenario's URL in the working
# directory for the test, and ends when the test has had Senate use it.
printf '%s\n%s' "$1" "${MCP_CONFORMANCE_CONTEXT:-null}" >writing
mv writing scenario
until [ -e finished ]; do sleep 0.02; done
