FROM python:3.12-slim
WORKDIR /src
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt . && useradd --create-home afterword
USER afterword
# Mount afterword.toml, and the schemas and prompts that it names, here.
WORKDIR /home/afterword
# For the HTTP API, MCP and the inspector, run it with: serve --host 0.0.0.0
EXPOSE 8642 9100
ENTRYPOINT ["afterword"]
CMD ["worker", "--health-host", "0.0.0.0", "--health-port", "9100"]
