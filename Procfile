release: afterword migrate
worker: afterword worker
