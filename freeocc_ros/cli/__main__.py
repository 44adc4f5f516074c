from freeocc_ros.cli.app import main

main()
