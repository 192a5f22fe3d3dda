from statquery.cli import main

main()
