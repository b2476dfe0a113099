from afterword_worker.cli import main

main()
