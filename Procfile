release: afterword migrate
web: afterword serve
worker: afterword worker
