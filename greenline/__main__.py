from greenline.cli.main import main

main()
