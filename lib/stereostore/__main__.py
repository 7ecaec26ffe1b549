from stereostore.cli import main

main()
