from untuned.cli import main

main()
