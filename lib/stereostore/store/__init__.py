"""The Delta layout, releases, and the serving bundle. A store in a folder opens without a JVM."""
