package android.content.res

// Stands in for an app's assets, with a folder.
class AssetManager(val folder: java.io.File) {
    fun open(name: String): java.io.InputStream = folder.resolve(name).inputStream()
}
